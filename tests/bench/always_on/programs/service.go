// For each line of input: handles some JSON documents, and answers with a line.
package main

import (
	"encoding/json"
	"fmt"
	"sort"
)

type item struct {
	ID   int
	Name string
}

func render(count int) []byte {
	var items []item
	for id := 0; id < count; id++ {
		items = append(items, item{id, fmt.Sprintf("item%d", id*7919%1000)})
	}
	text, _ := json.Marshal(items)
	return text
}

func handle(text []byte) int {
	var items []item
	json.Unmarshal(text, &items)
	sort.Slice(items, func(a, b int) bool { return items[a].Name < items[b].Name })
	return len(items)
}

func main() {
	for {
		count, total := 0, 0
		if _, err := fmt.Scanln(&count); err != nil {
			return
		}
		for ; count > 0; count-- {
			total += handle(render(1500))
		}
		fmt.Println(total)
	}
}
