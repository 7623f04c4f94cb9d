// Works in many parts of the C library. Usage: libc_tour ROUNDS
#include <dirent.h>
#include <fnmatch.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORDS 40

static volatile double sink;

static int compare_words(const void *a, const void *b)
{
    return strcoll(*(char *const *)a, *(char *const *)b);
}

static void work_on_text(int round)
{
    char *words[WORDS];
    regex_t pattern;
    regmatch_t parts[3];
    regcomp(&pattern, "([a-z]+)-([0-9]+)", REG_EXTENDED);
    for (int i = 0; i < WORDS; i++) {
        words[i] = malloc(64 + i * 24);
        snprintf(words[i], 64, "item-%d %.6g %s", (i * 7919 + round) % 1000, sqrt(i), "end");
    }
    qsort(words, WORDS, sizeof(*words), compare_words);
    for (int i = 0; i < WORDS; i++) {
        sink += regexec(&pattern, words[i], 3, parts, 0) + fnmatch("item-*[05] *", words[i], 0);
        sink += strtod(strchr(words[i], ' '), NULL) + !!strstr(words[i], "end");
        free(words[i]);
    }
    regfree(&pattern);
}

static void work_on_numbers(int round)
{
    char text[64];
    struct tm parts;
    time_t moment = 86400L * round;
    strftime(text, sizeof(text), "%c", gmtime_r(&moment, &parts));
    sink +=
        (double)timegm(&parts) + pow(1.1, round % 50) + sin(round * 1e9) + tgamma(round % 9 + 0.5);
}

static void work_on_files(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/stat", "r");
    if (file) {
        sink += fscanf(file, "%255s", line);
        fclose(file);
    }
    DIR *directory = opendir("/");
    while (directory && readdir(directory))
        sink++;
    if (directory)
        closedir(directory);
}

int main(int argc, char **argv)
{
    for (long round = strtol(argv[argc - 1], NULL, 10); round > 0; round--) {
        work_on_numbers(round);
        work_on_files();
        work_on_text(round);
    }
    return 0;
}
