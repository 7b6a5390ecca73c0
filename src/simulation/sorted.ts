/** Puts an item in a list that is sorted with the least key last, so that `pop` takes that one. */
export function insertSorted<Item>(list: Item[], item: Item, keyOf: (item: Item) => number): void {
  const key = keyOf(item);
  let at = list.length;
  for (; at > 0 && keyOf(list[at - 1] as Item) <= key; at--) list[at] = list[at - 1] as Item;
  list[at] = item;
}
