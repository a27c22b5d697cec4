"""What the recipes `kitti` and `kitti-stereo` share: drives and splits, calibration files, and generated streets."""
