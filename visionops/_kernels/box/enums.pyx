"""The enums of enums.pxd, for Python."""

from visionops._kernels.common.members import export_members

export_members(globals())
