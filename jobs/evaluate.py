"""`ray job submit -- python jobs/evaluate.py -w WORKSPACE`. Same arguments as `xpose evaluate`."""

from xpose_ray.cli import main

if __name__ == "__main__":
    main("evaluate")
