"""Generates ARKitScenes: small frames of rooms, with poses from world to camera. It has no test split."""

import math

from prep.demo import files
from prep.demo.camera import Camera, quaternion
from prep.demo.job import Defaults, Job, split_of
from prep.demo.scenes import room
from prep.demo.views import walk

DEFAULTS = Defaults(scenes=3, frames=3, size=(96, 128))


def write(job: Job) -> None:
    lens, listed = Camera.centred(job.size, 0.83 * job.size[1]), ["video_id,visit_id,fold"]
    for index in range(job.scenes):
        video, fold, poses = 40777060 + index, "Training" if split_of(index) == "train" else "Validation", []
        folder = f"3dod/{fold}/{video}/{video}_frames/lowres"
        for number, camera, photo, depth in walk(job, room, index, lens):
            stamp, (w, *axis) = 99.8604 + number / 10, quaternion(camera.rotation.T).tolist()
            name, angle = f"{video}_{stamp:.3f}", round(2 * math.acos(w) / math.sqrt(1 - w * w), 9)
            job.write(f"{folder}_wide/{name}.png", files.png(photo))
            job.write(f"{folder}_depth/{name}.png", files.depth_png(depth, 1000, depth > 0))
            pinhole = files.numbers([*job.size[::-1], lens.fx, lens.fy, lens.cx, lens.cy])
            job.write(f"{folder}_wide_intrinsics/{name}.pincam", pinhole.encode())
            poses.append(files.numbers([stamp, *(part * angle for part in axis), *camera.extrinsics[:, 3]]))
        job.write(f"{folder}_wide.traj", files.lines(poses))
        listed.append(f"{video},{369709 + index},{fold}")
    job.write("3dod/metadata.csv", files.lines(listed))
