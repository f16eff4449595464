/* Plain C. Assumes little-endian. */

PRIMITIVE void store_offsets(int64_t *offsets, vd a) {
    double lanes[LANES];
    vd_store(lanes, a);
    EACH_LANE offsets[i] = (int64_t)lanes[i];
}

PRIMITIVE vi gather_words(const char *base, const int64_t *offsets, int size) {
    uint32_t lanes[LANES];
    EACH_LANE {
        uint32_t word = 0;
        memcpy(&word, base + offsets[i], (size_t)size);
        lanes[i] = word;
    }
    return vi_load(lanes);
}

PRIMITIVE vd gather_doubles(const char *base, const int64_t *offsets) {
    double lanes[LANES];
    EACH_LANE memcpy(&lanes[i], base + offsets[i], 8);
    return vd_load(lanes);
}

PRIMITIVE void gather_float_pairs(const char *base, const int64_t *offsets, vf *first, vf *second) {
    *first = vf_from_bits(gather_words(base, offsets, 4));
    *second = vf_from_bits(gather_words(base + 4, offsets, 4));
}

PRIMITIVE void gather_double_pairs(const char *base, const int64_t *offsets, vd *first, vd *second) {
    *first = gather_doubles(base, offsets);
    *second = gather_doubles(base + 8, offsets);
}
