// C++ whose DWARF names functions indirectly: members defined outside their class, templates,
// lambdas and a function that the linker discards.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace geometry
{

template <typename T> struct Box {
    T side;
    T area() const;
};

template <typename T> inline __attribute__((always_inline)) T Box<T>::area() const
{
    return side * side; // line of area
}

class Plan
{
  public:
    __attribute__((noinline)) long total(const std::vector<long> &sides) const;
};

long Plan::total(const std::vector<long> &sides) const
{
    long sum = 0;
    for (long side : sides)
        sum ^= Box<long>{side}.area(); // line of total
    return sum;
}

} // namespace geometry

// Long enough to lie over real code once the linker has moved its lines to address 0.
void discarded(volatile int *out)
{
#pragma GCC unroll 3000
    for (int i = 0; i < 3000; i++)
        out[i] = i;
}

int main(int argc, char **argv)
{
    std::map<std::string, long> counts;
    std::vector<long> sides;
    for (int i = 0; i < argc; i++)
        sides.push_back(++counts[argv[i]]);
    std::sort(sides.begin(), sides.end(), [](long a, long b) { return a % 7 < b % 7; });
    std::printf("%ld\n", geometry::Plan().total(sides));
}
