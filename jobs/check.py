"""`ray job submit -- python jobs/check.py POSTS -w WORKSPACE`. Same arguments as `xpose check`."""

from xpose_ray.cli import main

if __name__ == "__main__":
    main("check")
