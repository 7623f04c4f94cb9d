// The --debuginfod flag, for the commands that name frames.
#pragma once

#include "base/options.h"

int debuginfod_check_url(const char *text, struct error *error);

// A row of an option table that fills a string_list.
// clang-format off
#define DEBUGINFOD_OPTION(offset) \
    {"debuginfod", 0, OPTION_LIST, offset, "URL", .check = debuginfod_check_url, \
     .help = "a server to download missing debug files from; repeatable"}
// clang-format on
