# For Ray's cluster launcher on AWS: `ray up cluster.yaml`. It passes Ray's schema, and has not been launched.
# Set the bucket, the region and an instance profile that may use the bucket. See docs/cluster.md.
cluster_name: xpose-ray
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: xpose
  run_options:
    - --ulimit nofile=65536:65536
    - --env XPOSE_WORKSPACE=s3://YOUR-BUCKET/workspace
    - --env XPOSE_CONFIG=gpu
    - --env RAY_USAGE_STATS_ENABLED=0

head_node_type: head
available_node_types:
  head:
    # The head runs the driver and no actor.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300}}
  cpu:
    resources: {CPU: 16}
    min_workers: 0
    max_workers: 8
    node_config:
      InstanceType: c7i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: &profile {Name: YOUR-INSTANCE-PROFILE}
      BlockDeviceMappings: *disk
  gpu:
    resources: {CPU: 16, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: p5.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: *profile
      BlockDeviceMappings: *disk

file_mounts:
  /home/ray/xpose-ray: .
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]

setup_commands:
  - pip install --editable '/home/ray/xpose-ray[vllm]'

# From this folder, so that a job finds jobs/ without an upload. The dashboard listens on loopback only.
head_start_ray_commands:
  - ray stop
  - cd /home/ray/xpose-ray && ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
