import urllib.request

import ray
from prometheus_client.parser import text_string_to_metric_families

from tests.pipelines.faulty import WordStage
from tests.pipelines.test_runner import build
from tests.ray_head import wait_until
from xpose_ray.evidence.stages import open_workspace


def test_a_builds_counts_and_rates_reach_rays_metrics_endpoint(head, workspace):
    opened = open_workspace(workspace, create=True)
    (node,) = ray.nodes()
    client, seen = urllib.request.build_opener(urllib.request.ProxyHandler({})), {}
    client.addheaders = [("Authorization", f"Bearer {head.environment['RAY_AUTH_TOKEN']}")]

    def has_everything():
        with client.open(f"http://127.0.0.1:{node['MetricsExportPort']}/metrics") as reply:
            for family in text_string_to_metric_families(reply.read().decode()):
                seen.update({(each.name, each.labels.get("stage")): each.value for each in family.samples})
        return (
            seen.get(("ray_xpose_build_units_total", "counted")) == 4
            # Other tests' builds have the same driver, and add their posts.
            and seen.get(("ray_xpose_build_posts_total", None), 0) >= 3
            and seen.get(("ray_xpose_build_open_units", "counted")) == 0
            and seen.get(("ray_xpose_build_units_per_second", "counted")) == 0
        )

    build(opened, [WordStage(opened, "counted", replicas=1, cpus=1)], ["one two", "two three", "four"])
    wait_until(has_everything)
