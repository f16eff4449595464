from visionops._core.views cimport View


cpdef one_matrix(matrix, kind)
cpdef matrices(inverses)
cpdef resample(View image, bint channels_last, request, bint tensor)
