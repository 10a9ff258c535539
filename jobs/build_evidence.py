"""The main job: `ray job submit -- python jobs/build_evidence.py -w WORKSPACE`. Same arguments as `xpose build`."""

from xpose_ray.cli import main

if __name__ == "__main__":
    main("build")
