"""The scene and the split of each of NYU's 1,449 labelled frames, which the repacks do not carry."""

import re
from functools import cache

from prep.places import Places

# A room's video may come in parts, such as kitchen_0028a and kitchen_0028b.
PLACES = Places(pattern=r"^(.+_\d+)[a-z]?$")
# In the order of the frames: a kind of room, and then each room's number, ":" for train or "t" for test, and its count
# of frames. The names are those in Marigold's lists, and the splits equal splits.mat.
_ROOMS = """
kitchen 4t2 office 3:2 4:4 5t1 6:4 7t1 8t4 9:2 10t1 11:4 12:2 13t7 14t4 15t5 bathroom 2:2 3t1 4t1 5:1 6:1 living_room
0:6 bedroom 11t2 12:1 13t5 14:3 15:1 16:5 17:3 18t4 19:4 bookstore 1t8 2:12 0:10 2:3 1t3 cafe 1:5 kitchen 5t5 6:1 7t4
8:2 9t1 10:4 11:4 living_room 4:5 5:1 6:1 8t2 9t1 10:4 11:4 12:3 13t2 14t1 bathroom 1:1 bedroom 3t6 4:3 5t3 6t6 7t5
kitchen 2t9 3:4 living_room 2t1 3t5 office 0:4 bedroom 20:2 21:1 22t1 24t2 furniture_store 1:16 2:11 kitchen 15t1 16:2
17:2 living_room 18:3 19:2 20:4 21t1 22:6 office 16t1 17t1 study_room 1t1 4:2 5:3 6t1 bedroom 131t4 classroom 1t2 3:2
4:2 5:2 6:4 7t3 8t2 9t2 10:3 11:2 12:2 14t2 15t1 16:2 17t3 18:3 22:4 23t4 24t2 26t2 computer_lab 1t3 2:3 conference_room
1:3 2:2 dinette 1:4 excercise_room 1:3 foyer 1t2 2:2 home_office 1t4 2t4 3t2 4:3 5:4 6:5 7:3 8:4 9t3 10t4 11:4 12t3
home_storage 1:5 indoor_balcony 1:2 laundry_room 1:3 office_kitchen 1:3 2t4 3:3 playroom 2:3 3:5 4:4 5t6 6:5 7t3 8t5
printer_room 1:3 reception_room 1:6 2:4 3t5 4:2 study 1t5 2t4 3:4 4:3 5:2 6:3 basement 1:7 bathroom 53:2 54:1 55:3 56:3
57:2 58t3 60t3 bedroom 132:1 133t5 134t3 135t4 136:4 137t3 138:3 139t3 140:4 dining_room 37:5 38t3 home_office 13:3 14t4
kitchen 55t2 56t4 57t4 58t3 59:3 60:4 living_room 81t5 82:4 83:3 84t4 85:2 86:6 87t5 office 18:1 19:3 20t2 21:3 22t5
23:2 24:4 25:2 26:3 27t6 student_lounge 1:5 study 7t2 8:2 bathroom 7:2 8t1 9t1 10:2 11:2 12t3 13:2 14:2 15t2 16:3 17t3
18t3 19:2 20t2 21t2 22t2 23:2 24:2 25t2 26t3 28:2 29t2 30:2 31t3 33:2 34:3 35:1 36t3 37t2 38t3 39:3 40t2 41:3 42:2 43t3
44t2 45:2 46t2 47t2 48:2 49:2 50:1 51:3 52t2 kitchen 19:14 21t3 22t5 23t5 24t5 25t3 26t3 27t5 28:7 29:5 30t5 31:5 32t5
33:6 34t3 35:6 37:3 38t4 39t6 40t4 41:3 42t3 43:4 44t6 45:6 46t3 47:4 48:4 49:4 50:4 51:7 52:5 53:6 54t3 bedroom 25:4
26:4 27t3 28:3 29:3 30t3 31:3 32t4 33:2 34:3 35:2 36:2 37t3 38:2 39:2 40:3 41:3 42:1 43t2 44t2 45:2 46t3 47:2 48t5 49t3
50:3 51:5 52:3 53:2 54t3 55t2 56:2 57:3 58t4 59:3 60:2 61t3 62:5 63:3 64t3 65:3 66:2 67:3 68t3 69:3 70t2 71:4 72:4 73t2
74:2 75t2 76:3 77t2 78:3 79:4 80:4 81:3 82:2 83t2 84t4 85t4 86:3 87t3 88t3 89t3 90:1 91t2 92t3 93t2 94:1 95t4 96:3 97:2
98:2 99t3 100:3 101t4 102t2 103t3 104:3 105t2 106:4 107:3 108t3 109t3 110t3 111t3 112t3 113:3 114t3 115t3 116:2 117t2
118:2 119t3 120:2 121t2 122t2 123t2 124:2 125:3 126:2 127t3 128t2 129:2 130:2 living_room 25t3 26t2 27t3 28t4 29:3 30t2
31t3 32:3 33:2 34t5 35:2 36t3 37:2 38:3 39:3 40:3 41t4 42:3 43t4 44t4 45t4 46:5 47:4 48t2 49t4 50:4 51t4 52t2 53t3 54t2
55:1 56t1 57t2 58:2 59t4 60t2 61t1 62:3 63:2 64t1 66t1 67:1 68:3 69:4 70:3 71:2 72t1 75t2 76t1 78:2 79t3 80t3
dining_room 1:5 2:1 3t3 4:3 5t2 6t2 7:4 8:3 9t2 10:2 11t2 12:2 13:4 14:2 15:4 16:2 17t3 18t5 19:2 20t3 21t3 22t2 23:2
24:3 25t5 26t3 28:2 29:4 30t4 31:5 32t4 33:3 34:4 35t3 36t6
"""


@cache
def labelled_frames() -> dict[int, tuple[str, str]]:
    """Scene and split, by the frame's number from 1."""
    frames, kind = list[tuple[str, str]](), ""
    for word in _ROOMS.split():
        if room := re.fullmatch(r"(\d+)([:t])(\d+)", word):
            frames += [(f"{kind}_{int(room[1]):04}", "test" if room[2] == "t" else "train")] * int(room[3])
        else:
            kind = word
    return dict(enumerate(frames, 1))


@cache
def _test_rooms() -> set[str]:
    return {scene for scene, split in labelled_frames().values() if split == "test"}


def split_of_video(scene: str) -> str | None:
    """The split of a raw video's frames. None in a test room, where they would change the benchmark or leak into it.

    A folder that is not named like a room might show any, so it is `val`, which NYU does not otherwise have.
    """
    if not re.fullmatch(r"[a-z_]+_\d{4}[a-z]?|nyu_office_\d", scene):
        return "val"
    return None if PLACES.of(scene) in _test_rooms() else "train"
