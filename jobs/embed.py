"""`ray job submit -- python jobs/embed.py -w WORKSPACE`. Same arguments as `xpose embed`."""

from xpose_ray.cli import main

if __name__ == "__main__":
    main("embed")
