// Runs known_perl.pl in a host, and then calls its sub `hosted`, which calls XS code of the host's.
// clang-format off
#include <EXTERN.h>
#include <perl.h>
#include <XSUB.h>
// clang-format on

void boot_DynaLoader(pTHX_ CV *cv);

// It calls its last argument. Its use of Perl's globals makes the linker copy them into the host.
XS(host_call)
{
    dXSARGS;
    SV *callback = ST(items - 1);
    PUSHMARK(SP);
    call_sv(callback, G_DISCARD | G_NOARGS);
    XSRETURN_EMPTY;
}

// Perl runs a method in a loop, even if it is XS code.
XS(host_call_method)
{
    dXSARGS;
    SV *class = ST(0), *callback = ST(1);
    PUSHMARK(SP);
    XPUSHs(class);
    XPUSHs(callback);
    PUTBACK;
    call_method("call", G_DISCARD);
    XSRETURN_EMPTY;
}

static void add_functions(pTHX)
{
    newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
    newXS("Host::call", host_call, __FILE__);
    newXS("Host::call_method", host_call_method, __FILE__);
}

int main(int count, char **arguments, char **environment)
{
    PERL_SYS_INIT3(&count, &arguments, &environment);
    PerlInterpreter *my_perl = perl_alloc();
    perl_construct(my_perl);
#ifdef USE_ITHREADS
    if (pthread_getspecific(PL_thr_key) != my_perl)
        return 1;
#endif
    if (perl_parse(my_perl, add_functions, count, arguments, NULL) || perl_run(my_perl))
        return 1;
    call_argv("hosted", G_DISCARD | G_EVAL, (char *[]){NULL});
    return SvTRUE(ERRSV);
}
