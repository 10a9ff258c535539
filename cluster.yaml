# For Ray's cluster launcher on AWS: `ray up cluster.yaml`. It passes Ray's schema, and has not been launched.
# Fill in each YOUR-..., and write the file of keys. See docs/cluster.md.
cluster_name: xpose-ray
max_workers: 12
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR-IMAGE  # Built from the Dockerfile.
  container_name: xpose
  run_options:
    - --ulimit nofile=65536:65536
    - --env XPOSE_WORKSPACE=s3://YOUR-BUCKET/workspace
    - --env XPOSE_CONFIG=gpu
    - --env AWS_REGION=us-west-2

head_node_type: head
available_node_types:
  head:
    # The head runs the driver and no actor. A job cannot outlive it, so it is no spot instance.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      # Ubuntu with Docker, NVIDIA's container toolkit and a driver for CUDA 13 (580 or later). Ray's default is too old.
      ImageId: &image YOUR-AMI
      IamInstanceProfile: {Name: YOUR-HEAD-PROFILE}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300}}
  cpu:
    resources: {CPU: 16}
    min_workers: 0
    max_workers: 8
    node_config:
      InstanceType: c7i.4xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: &profile {Name: YOUR-WORKER-PROFILE}
      BlockDeviceMappings: *disk
  gpu:
    resources: {CPU: 16, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: p5.4xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: *profile
      BlockDeviceMappings: *disk

# A folder that holds only keys.env, of NAME=value lines. It travels over SSH to the head, and from there to each new
# worker. A file that was mounted by itself would never be updated in a running container.
file_mounts:
  /home/ray/keys: ~/.config/xpose

# The image has everything.
setup_commands: []
head_setup_commands: []

# From the image's folder, so that a job finds jobs/ without an upload. The launcher sets OMP_NUM_THREADS to 1,
# which would leave every actor with one thread.
head_start_ray_commands:
  - ray stop
  - >-
    unset OMP_NUM_THREADS && set -a && . /home/ray/keys/keys.env && set +a && cd /home/ray/xpose-ray &&
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - unset OMP_NUM_THREADS && set -a && . /home/ray/keys/keys.env && set +a && ray start --address=$RAY_HEAD_IP:6379
