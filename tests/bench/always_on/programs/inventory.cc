// Something for g++ and clang++ to compile, with the templates that most C++ uses.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

template <typename Key> struct Inventory {
    std::map<Key, std::vector<std::string>> shelves;
    std::unordered_map<std::string, std::shared_ptr<Key>> places;

    std::string list(const std::function<bool(const Key &)> &wanted)
    {
        std::ostringstream out;
        for (auto &[key, items] : shelves) {
            std::stable_sort(items.begin(), items.end());
            for (const auto &item : items) {
                places[item] = std::make_shared<Key>(key);
                if (wanted(key))
                    out << key << ' ' << item << '\n';
            }
        }
        return out.str();
    }
};

template <typename Key> std::string take_stock(const std::vector<Key> &keys)
{
    Inventory<Key> inventory;
    for (const Key &key : keys)
        inventory.shelves[key].push_back(std::to_string(inventory.shelves.size()));
    return inventory.list([&](const Key &key) { return key != keys.front(); });
}

template std::string take_stock(const std::vector<int> &);
template std::string take_stock(const std::vector<std::string> &);
