"""`ray job submit -- python jobs/train.py -w WORKSPACE`. Same arguments as `xpose train`."""

from xpose_ray.cli import main

if __name__ == "__main__":
    main("train")
