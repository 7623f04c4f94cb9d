%% For each line of input: handles some documents, and answers with a line. Run it with escript.
-module(service).
-export([main/1]).
-mode(compile).

render(Count) ->
    term_to_binary([#{id => I, name => <<"item", (integer_to_binary(I))/binary>>, tags => [a, b]}
                    || I <- lists:seq(1, Count)]).

handle(Bytes) ->
    Items = binary_to_term(zlib:uncompress(zlib:compress(Bytes))),
    Names = lists:sort([string:reverse(Name) || #{name := Name} <- Items]),
    length(Names) + iolist_size(io_lib:format("~w", [lists:sublist(Items, 50)])).

main(_) ->
    case io:get_line("") of
        eof ->
            ok;
        Line ->
            Count = list_to_integer(string:trim(Line)),
            io:format("~b~n", [lists:sum([handle(render(500)) || _ <- lists:seq(1, Count)])]),
            main([])
    end.
