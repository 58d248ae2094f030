// Reads images through a table that names the source of each row, and then of each column. That
// covers reflection padding and nearest upsampling. The includer defines RESAMPLING_ID.

// These are zero where there is no table.
layout(constant_id = RESAMPLING_ID) const uint SOURCE_HEIGHT = 0;
layout(constant_id = RESAMPLING_ID + 1) const uint SOURCE_WIDTH = 0;

// The index in the source of the pixel at a row, a column and a plane.
uint source_of(uvec3 pixel, uint table) {
    if (SOURCE_HEIGHT == 0) {
        return (pixel.z * HEIGHT + pixel.x) * WIDTH + pixel.y;
    }
    uint y = uint(arena[table + pixel.x]), x = uint(arena[table + HEIGHT + pixel.y]);
    return (pixel.z * SOURCE_HEIGHT + y) * SOURCE_WIDTH + x;
}
