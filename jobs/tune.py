"""`ray job submit -- python jobs/tune.py -w WORKSPACE`. Same arguments as `xpose tune`."""

from xpose_ray.cli import main

if __name__ == "__main__":
    main("tune")
