// What the name of an output file promises about its content.
#pragma once

#include "report/report.h"

// The format that the suffix asks for; REPORT_TOP if it asks for none.
enum report_format file_name_format(const char *path);
// Fails if the suffix names another format, whether profd writes that or not.
int file_name_check(const char *path, enum report_format format, struct error *error);
// The same for a command that writes only pprof, as an option's check.
int file_name_check_pprof(const char *path, struct error *error);
