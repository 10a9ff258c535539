"""How well `import fact-check-set` finds MediaEval's events from text: `python -m benchmarks.events FOLDER`."""

import sys
from collections import Counter

from sklearn.metrics import pair_confusion_matrix

from xpose_ray.common.plain_text import table
from xpose_ray.config import load_config
from xpose_ray.sources.corpora.mediaeval import read_tweets, tweet_files
from xpose_ray.sources.fact_check_set.events import cluster_events
from xpose_ray.sources.files import File

SIMILARITIES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)


def main(folder: str) -> None:
    tweets = [post for file in tweet_files(File.existing(folder)) for post in read_tweets(file, load_config())]
    # A set keeps only the first post of each image.
    first = {post.image_sources[0]: post for post in sorted(tweets, key=lambda post: str(post.posted_at), reverse=True)}
    posts = sorted(first.values(), key=lambda post: (str(post.posted_at), post.post_id))
    events = [post.group_id for post in posts]
    rows = []
    for similarity in SIMILARITIES:
        clusters = cluster_events([post.text or "" for post in posts], similarity).tolist()
        (_, wrong), (missed, right) = pair_confusion_matrix(events, clusters)
        shares = (f"{right / (right + other):.2f}" for other in (wrong, missed))
        rows.append([similarity, len(set(clusters)), max(Counter(clusters).values()), *shares])
    print(f"{len(posts):,} tweets of {len(set(events))} events")
    print(table(["similarity", "clusters", "largest", "pair precision", "pair recall"], rows))


if __name__ == "__main__":
    main(sys.argv[1])
