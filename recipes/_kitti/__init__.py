"""What the recipes `kitti` and `kitti-stereo` share: the drives with their splits, and the calibration files."""
