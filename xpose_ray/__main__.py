from xpose_ray.cli import main

main()
