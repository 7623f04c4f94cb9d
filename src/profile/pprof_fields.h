// The field numbers of pprof's messages. Those that are not named here hold plain numbers:
//
//   ValueType  1 type, 2 unit
//   Label      1 key, 2 str, 3 num, 4 num_unit
//   Mapping    1 id, 2 memory_start, 3 memory_limit, 4 file_offset, 5 filename, 6 build_id,
//              7 has_functions, 8 has_filenames, 9 has_line_numbers, 10 has_inline_frames
//   Location   1 id, 2 mapping_id, 3 address
//   Line       1 function_id, 2 line, 3 column
//   Function   1 id, 2 name, 3 system_name, 4 filename, 5 start_line
#pragma once

enum profile_field {
    SAMPLE_TYPE = 1,
    SAMPLE,
    MAPPING,
    LOCATION,
    FUNCTION,
    STRING_TABLE,
    DROP_FRAMES,
    KEEP_FRAMES,
    TIME_NANOS,
    DURATION_NANOS,
    PERIOD_TYPE,
    PERIOD,
    COMMENT,
    DEFAULT_SAMPLE_TYPE,
    DOC_URL,
    PROFILE_FIELD_LIMIT,
    MOMENTS = 7072, // profd's own, far from those that pprof may add
};

enum sample_field {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES,
    SAMPLE_LABEL,
};

enum location_field {
    LOCATION_LINE = 4,
    LOCATION_IS_FOLDED,
};
