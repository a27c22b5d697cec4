"""Generates a lab's own captures of rooms: JPEG photos, and depth in metres at half their size."""

from prep.demo import files, kinect
from prep.demo.camera import Camera
from prep.demo.job import Defaults, Job
from prep.demo.render import render
from prep.demo.scenes import room

DEFAULTS = Defaults(scenes=3, frames=3, size=(96, 128))


def write(job: Job) -> None:
    lens = Camera.centred(job.size, 0.8 * job.size[1])
    for index, name in job.scene_names((), "room_{:02}".format):
        scene, poses = room(job.random(index)), []
        for frame in range(job.frames):
            camera = lens.at(scene.pose(frame / 2))
            [depth] = render(scene, camera.resized((job.size[0] // 2, job.size[1] // 2)), "depth")
            job.write(f"{name}/rgb/{frame:04}.jpg", files.picture(render(scene, camera, "photo")[0]))
            job.write(f"{name}/depth/{frame:04}.npy", files.npy(depth * kinect.has_depth(depth)))
            poses.append(f"{frame} {files.pose_record(camera.rotation, camera.centre)}")
        job.write(f"{name}/poses.txt", files.lines(poses))
        job.write(f"{name}/intrinsics.txt", files.lines(map(files.numbers, lens.intrinsics)))
