// What the user has chosen is kept in the URL's fragment. So a reload, Back and a shared link all restore it, and no key
// reaches a proxy's log by way of the page's address.

const FIELDS = ["page", "table", "key", "sort", "peer", "of", "prefix", "where", "cursor"] as const;

/** `key` and `sort` name one item, `peer` is picked out on the ring, and `of`, `prefix` and `where` narrow the list. */
export type View = { readonly [Field in (typeof FIELDS)[number]]?: string | undefined };

/** Each of these belongs to one table. */
export const OF_NO_TABLE: View = Object.fromEntries(
  FIELDS.filter((field) => field !== "page" && field !== "peer").map((field) => [field, undefined]),
);

/** A link that is written by hand may have a query in place of the fragment. */
export function viewInUrl(): View {
  const given = new URLSearchParams(location.hash.slice(1) || location.search);
  return Object.fromEntries(FIELDS.flatMap((field) => (given.has(field) ? [[field, given.get(field)]] : [])));
}

export function linkTo(view: View): string {
  const whole = { ...view, page: view.page ?? "cluster" };
  const pairs = FIELDS.flatMap((field) => (whole[field] === undefined ? [] : [[field, whole[field]]]));
  return `#${new URLSearchParams(pairs)}`;
}
