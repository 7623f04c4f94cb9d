%% Known call chains. Arguments: the seconds of CPU time for each work, and the works. A tuple
%% around a call keeps it from being a tail call.
-module(known_erlang).
-export([main/1, spin/1, chain/1, stale/1, doubt/1, collect/1, shared/1, quick/1, bif/1, match/1, nif/1, dirty/1,
         deep/1, too_deep/1, odd_name/1, reload/1, traced/1, nap/1, wait/1]).

main([Seconds | Works]) ->
    [begin
         Input = prepare(Work),
         repeat(list_to_atom(Work), Input, spent(list_to_atom(Work)) + 1000 * list_to_float(Seconds))
     end || Work <- Works],
    halt().

%% In milliseconds. A busy machine does not shorten the work.
spent(nap) -> erlang:monotonic_time(millisecond);
spent(_) -> element(1, statistics(runtime)).

repeat(Work, Input, Until) ->
    ?MODULE:Work(Input),
    spent(Work) < Until andalso repeat(Work, Input, Until).

prepare("quick") -> {lists:seq(1, 50000), lists:seq(1, 50000)};
prepare("shared") -> put(map, #{0 => 1, 1 => 1}), 20000;
prepare("bif") -> binary:copy(<<"x">>, 100000);
prepare("match") ->
    Table = ets:new(table, []),
    ets:insert(Table, [{N, lists:seq(1, 200), lists:seq(1, 200)} || N <- lists:seq(1, 500)]),
    Table;
prepare(Work) when Work == "nif"; Work == "dirty"; Work == "nap"; Work == "wait" ->
    erlang:load_nif("./known_nif", 0);
prepare("traced") ->
    erlang:trace_pattern({?MODULE, '_', '_'}, true, [call_time]),
    erlang:trace(self(), true, [call, {tracer, spawn(timer, sleep, [infinity])}]);
prepare("reload") -> [{Name, Line, version(Name, Line)} || {Name, Line} <- [{a, 10}, {b, 10}, {a, 20}]];
prepare(_) -> 200000.

spin(0) -> 0;
spin(N) -> spin(N - 1). % @ spin

chain(N) ->
    {total([N])}. % @ chain
total(Items) ->
    Prices = lists:map(fun(N) -> % @ total
                               {price(N)} % @ fun
                       end, Items),
    {Prices}.
price(N) ->
    {?MODULE:spin(N)}. % @ price

%% `late` fills its frame only after much work, and the return addresses of `earlier` are there.
stale(0) -> 0;
stale(N) ->
    earlier(3),
    late(N, {N}),
    stale(N - 1).
earlier(0) -> [];
earlier(N) -> [earlier(N - 1)].
late(N, Other) ->
    A = N * N div 7 * N div 11 * N div 13 rem 1000003 div 3 rem 1009,
    B = other(A),
    C = other(Other),
    {A, B, C, other(N), N}.
other(N) -> N.

%% The same, but the way out of `long` is further than profd looks.
doubt(0) -> 0;
doubt(N) ->
    earlier(3),
    long(N, {N}),
    doubt(N div 2).
-define(MIX(X), (X * N div 7 * N div 11 rem 1000003 + N) rem 1009).
-define(MIX4(X), ?MIX(?MIX(?MIX(?MIX(X))))).
long(N, Other) ->
    A = ?MIX4(?MIX4(?MIX4(?MIX4(?MIX4(?MIX4(N)))))),
    B = other(A),
    C = other(Other),
    {A, B, C, other(N), N}.

%% The JIT has routines for these, which it reaches by way of the module's end.
shared(0) -> 0;
shared(N) ->
    {true, 1} = {is_map_key(N band 1, get(map)), map_get(N band 1, get(map))},
    shared(N - 1).

collect(N) -> {grow(N div 20, [])}.
grow(0, List) -> List;
grow(N, List) -> grow(N - 1, [{N} | List]).

quick(Lists) -> {compare(Lists)}.
compare({A, B}) -> A =:= B.

bif(Binary) -> {digest(Binary)}.
digest(Binary) -> {erlang:md5(Binary)}. % @ digest

match(Table) -> {ets:select_count(Table, [{{'_', '$1', '$1'}, [], [true]}])}.

nif(_) -> {burn()}. % @ nif
dirty(_) -> {burn_dirty()}. % @ dirty
nap(_) -> {sleep(2000)}.
wait(_) -> io:format("waiting~n"), {sleep(60000000)}.
burn() -> erlang:nif_error(not_loaded).
burn_dirty() -> erlang:nif_error(not_loaded).
sleep(_) -> erlang:nif_error(not_loaded).

deep(N) -> {ping(300, N)}.
too_deep(N) -> {ping(5000, N)}.
ping(0, N) -> {descend(3000, N)};
ping(Depth, N) -> {pong(Depth - 1, N)}.
pong(Depth, N) -> {ping(Depth, N)}.
descend(0, N) -> {spin(5 * N)};
descend(Depth, N) -> [descend(Depth - 1, N)].

odd_name(N) -> {'größe, of a name that is too long for the VM to keep it as a small binary'(N)}.
'größe, of a name that is too long for the VM to keep it as a small binary'(N) -> {spin(N)}.

traced(_) -> {chain(2000)}.

%% Versions of one module that take each other's memory. Two differ only in their lines.
version(Name, Line) ->
    Call = fun(Function) -> {call, Line, Function, [{var, Line, 'N'}]} end,
    Define = fun(Function, Callee) ->
                     Clause = {clause, Line, [{var, Line, 'N'}], [], [{tuple, Line, [Call(Callee)]}]},
                     {function, Line, Function, 1, [Clause]}
             end,
    Spin = {remote, Line, {atom, Line, ?MODULE}, {atom, Line, spin}},
    {ok, hot, Code} =
        compile:forms([{attribute, 1, file, {atom_to_list(Name) ++ ".erl", 1}},
                       {attribute, 1, module, hot}, {attribute, 1, export, [{Name, 1}]},
                       Define(Name, Spin)]),
    Code.
reload(Versions) ->
    [begin
         code:purge(hot),
         {module, hot} = code:load_binary(hot, "", Code),
         case {Name, Line} of
             {a, 10} -> in_a_10();
             {b, 10} -> in_b_10();
             {a, 20} -> in_a_20()
         end,
         ok
     end || {Name, Line, Code} <- Versions].
in_a_10() -> {hot:a(2000000)}.
in_b_10() -> {hot:b(2000000)}.
in_a_20() -> {hot:a(2000000)}.
