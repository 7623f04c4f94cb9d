// Stands for the SDK in server.c. With PADDING, its variables are too large for static TLS.
#include <profd/context.h>

#ifdef PADDING
__thread char padding[PADDING] = {1}; // with a value, it comes before the others
#endif

void begin_span(const uint8_t *id)
{
    profd_set_span(id, id + 8);
}

void end_span(void)
{
    profd_set_span(NULL, NULL);
}

void name_service(const char *name)
{
    profd_set_service(name, "1.4.2");
}
