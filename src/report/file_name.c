#include "report/file_name.h"

#include "base/text.h"

static const char *const FORMAT_NAMES[] = {REPORT_FORMAT_NAMES};

// In all lists, each suffix is followed by a space.
static const char *const OWN_SUFFIXES[] = {
    [REPORT_TOP] = ".top ",
    [REPORT_TREE] = ".tree ",
    [REPORT_FOLDED] = ".folded .collapsed ",
    [REPORT_HTML] = ".html .htm ",
    [REPORT_SVG] = ".svg ",
    [REPORT_FIREFOX] = ".firefox ",
    [REPORT_SPEEDSCOPE] = ".speedscope ",
    [REPORT_PPROF] = ".pprof .prof .pb .pgo .gz ",
};

// These fit every format but pprof.
static const char TEXT_SUFFIXES[] = ".txt .text .log ";

// A suffix in none of the lists is taken for a part of the name, as in report.web01.
static const char FOREIGN_SUFFIXES[] =
    ".jsonl .ndjson .yaml .yml .toml .xml .csv .tsv .parquet .sql .sqlite .db .js "
    ".md .markdown .rst .adoc .tex .pdf .ps .eps .rtf .doc .docx .odt .xls .xlsx .ods .xhtml "
    ".png .jpg .jpeg .gif .webp .avif .bmp .tif .tiff .svgz .dot .gv "
    ".cpuprofile .jfr .callgrind .cachegrind .pstats .perfetto .pftrace .nettrace "
    ".otlp .profdata .profraw .afdo .gcov "
    ".zip .tar .tgz .bz2 .xz .zst .zstd .lz4 .br .7z ";

// Where the last suffix of the first `length` bytes starts, or `length`.
static size_t suffix_start(const char *name, size_t length)
{
    const char *dot = memrchr(name, '.', length);
    return dot ? (size_t)(dot - name) : length;
}

static bool is_listed(const char *list, const char *suffix, size_t length)
{
    for (; *list; list = strchr(list, ' ') + 1) {
        if (strncasecmp(list, suffix, length) == 0 && list[length] == ' ')
            return true;
    }
    return false;
}

struct promise {
    const char *suffix;
    enum {
        ANYTHING,
        ANY_TEXT,
        ANY_JSON,
        OWN_FORMAT,
        FOREIGN_FORMAT
    } kind;
    enum report_format format;
};

static bool is_json(enum report_format format)
{
    return format == REPORT_FIREFOX || format == REPORT_SPEEDSCOPE;
}

static struct promise promise_of_suffix(const char *name, size_t length)
{
    size_t start = suffix_start(name, length);
    struct promise promise = {.suffix = name + start, .kind = ANYTHING, .format = REPORT_TOP};
    if (is_listed(TEXT_SUFFIXES, promise.suffix, length - start))
        promise.kind = ANY_TEXT;
    if (is_listed(".json ", promise.suffix, length - start)) {
        // As in x.speedscope.json.
        size_t inner = suffix_start(name, start);
        for (size_t format = 0; format < ARRAY_SIZE(OWN_SUFFIXES); format++) {
            if (is_json(format) && is_listed(OWN_SUFFIXES[format], name + inner, start - inner))
                return (struct promise){name + inner, OWN_FORMAT, format};
        }
        promise.kind = ANY_JSON;
    }
    if (is_listed(FOREIGN_SUFFIXES, promise.suffix, length - start))
        promise.kind = FOREIGN_FORMAT;
    for (size_t format = 0; format < ARRAY_SIZE(OWN_SUFFIXES); format++) {
        if (is_listed(OWN_SUFFIXES[format], promise.suffix, length - start)) {
            promise.kind = OWN_FORMAT;
            promise.format = format;
        }
    }
    return promise;
}

static struct promise promise_of(const char *path)
{
    const char *name = text_basename(path);
    struct promise promise = promise_of_suffix(name, strlen(name));
    if (strcasecmp(promise.suffix, ".gz") != 0)
        return promise;
    // Only pprof is written compressed.
    struct promise inner = promise_of_suffix(name, promise.suffix - name);
    if (inner.kind == ANYTHING || inner.format == REPORT_PPROF)
        return promise;
    return (struct promise){.suffix = inner.suffix, .kind = FOREIGN_FORMAT, .format = REPORT_TOP};
}

enum report_format file_name_format(const char *path)
{
    return promise_of(path).format;
}

int file_name_check(const char *path, enum report_format format, struct error *error)
{
    struct promise promise = promise_of(path);
    if (promise.kind == FOREIGN_FORMAT)
        return error_set(error, EINVAL, "profd does not write %s files", promise.suffix);
    if (promise.kind == ANY_JSON && !is_json(format))
        return error_set(error, EINVAL,
                         "the suffix %s stands for firefox or speedscope, but the output is %s",
                         promise.suffix, FORMAT_NAMES[format]);
    if ((promise.kind == OWN_FORMAT && promise.format != format) ||
        (promise.kind == ANY_TEXT && format == REPORT_PPROF))
        return error_set(
            error, EINVAL, "the suffix %s stands for %s, but the output is %s", promise.suffix,
            promise.kind == ANY_TEXT ? "text" : FORMAT_NAMES[promise.format], FORMAT_NAMES[format]);
    return 0;
}

int file_name_check_pprof(const char *path, struct error *error)
{
    int result = file_name_check(path, REPORT_PPROF, error);
    if (result < 0)
        error_cure(error, "name it FILE.pb.gz; profd report makes other formats of that");
    return result;
}
