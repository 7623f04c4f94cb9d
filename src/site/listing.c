#include "site/listing.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"

typedef bool point_test(const struct probe_point *point);

char *site_title(const struct probe_site *site)
{
    AUTO_BUFFER title = {0};
    if (site->kind == SITE_INLINED)
        buffer_printf(&title, "inlined in %s", site->caller);
    else
        buffer_printf(&title, "%s %s", site_kind_name(site->kind), site->name);
    if (*site->file)
        buffer_printf(&title, " at %s:%u", text_basename(site->file), site->line);
    return text_printable(title.data);
}

void site_append_accuracy(const struct probe_site *site, struct buffer *out)
{
    buffer_puts(out, site->doubts ? "approximate" : "exact");
    const char *separator = " (";
    for (int doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (site->doubts >> doubt & 1) {
            buffer_printf(out, "%s%s", separator, site_doubt_name(doubt));
            separator = ", ";
        }
    }
    buffer_puts(out, site->doubts ? ")" : "");
}

void probe_sites_append_legend(const struct probe_sites *sites, struct buffer *out)
{
    uint32_t doubts = 0;
    VEC_FOREACH (site, &sites->list)
        doubts |= site->doubts;
    for (int doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (doubts >> doubt & 1)
            buffer_printf(out, "  %s: %s\n", site_doubt_name(doubt), site_doubt_meaning(doubt));
    }
}

static void print_addresses(const char *label, const struct probe_site *site, point_test *test,
                            FILE *out)
{
    bool is_any = false;
    fprintf(out, "    %s", label);
    VEC_FOREACH (point, &site->points) {
        if (test(point))
            fprintf(out, " %#" PRIx64, point->address);
        is_any |= test(point);
    }
    fputs(is_any ? "\n" : " none\n", out);
}

void probe_sites_print(const struct probe_sites *sites, FILE *out)
{
    size_t approximate = 0;
    AUTO_BUFFER text = {0};
    VEC_FOREACH (site, &sites->list) {
        AUTO_FREE char *title = site_title(site);
        if (site->kind == SITE_PART) {
            fprintf(out, "%s: counted where the call begins\n", title);
            continue;
        }
        buffer_truncate(&text, 0);
        site_append_accuracy(site, &text);
        fprintf(out, "%s: %s%s\n", title, text.data,
                site->has_tail_call ? ", timed up to a tail call" : "");
        print_addresses("entry", site, point_is_entry, out);
        print_addresses("exits", site, point_is_exit, out);
        approximate += site->doubts != 0;
    }
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%zu site%s, %zu approximate\n", sites->list.count,
                  sites->list.count == 1 ? "" : "s", approximate);
    probe_sites_append_legend(sites, &text);
    fputs(text.data, out);
}

static json_t *text_to_json(const char *text)
{
    AUTO_FREE char *valid = utf8_repair(text, strlen(text));
    return *text ? json_string(valid) : json_null();
}

// Strings, since a kernel's addresses do not fit in the numbers of most JSON readers.
static json_t *addresses_to_json(const struct probe_site *site, point_test *test)
{
    json_t *list = json_array();
    VEC_FOREACH (point, &site->points) {
        if (test(point))
            json_array_append_new(list, json_sprintf("%#" PRIx64, point->address));
    }
    return list;
}

void probe_sites_print_json(const struct probe_sites *sites, FILE *out)
{
    json_t *list = json_array();
    VEC_FOREACH (site, &sites->list) {
        json_t *reasons = json_array(), *object = json_object();
        for (int doubt = 0; doubt < DOUBT_COUNT; doubt++) {
            if (site->doubts >> doubt & 1)
                json_array_append_new(reasons, json_string(site_doubt_name(doubt)));
        }
        json_object_set_new(object, "kind", json_string(site_kind_name(site->kind)));
        json_object_set_new(object, "function", text_to_json(site->name));
        json_object_set_new(object, "caller", text_to_json(site->caller));
        json_object_set_new(object, "file", text_to_json(site->file));
        json_object_set_new(object, "line", site->line ? json_integer(site->line) : json_null());
        json_object_set_new(object, "entries", addresses_to_json(site, point_is_entry));
        json_object_set_new(object, "exits", addresses_to_json(site, point_is_exit));
        json_object_set_new(object, "approximate", json_boolean(site->doubts));
        json_object_set_new(object, "reasons", reasons);
        json_object_set_new(object, "untimed_tail_call", json_boolean(site->has_tail_call));
        json_array_append_new(list, object);
    }
    json_dumpf(list, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(list);
}
