"""The enums of enums.pxd, for Python."""

import enum

# Also as plain names, which are much quicker to look up than a class's members.
for _each in list(globals().values()):
    if isinstance(_each, enum.EnumType):
        globals().update(_each.__members__)
