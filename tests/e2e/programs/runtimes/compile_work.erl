%% Has the Erlang compiler compile these files, without writing them.
-module(compile_work).
-export([main/1]).

main([Include | Files]) ->
    [{ok, _, _} = compile:file(File, [binary, no_spawn_compiler_process, {i, Include}])
     || File <- Files],
    halt().
