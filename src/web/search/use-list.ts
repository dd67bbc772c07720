// A list whose filters and page stand in the address.
import { FILTER_NAMES, type Filters } from "../../client/filters.js";
import type { Page, PageQuery } from "../../client/index.js";
import { type QueryResult, useQuery } from "../api-hooks.js";
import { navigate, type RouteQuery } from "../router.js";

export type ListAddress = ReturnType<typeof readListAddress>;

export function readListAddress(page: "inbox" | "runs", query: RouteQuery = {}) {
  const filters: Filters = Object.fromEntries(
    FILTER_NAMES.flatMap((name) => (query[name] ? [[name, query[name]]] : [])),
  );
  return {
    filters,
    /** Those that led to the page on show. */
    cursors: query.pages ? query.pages.split(".") : [],
    setFilters: (next: Filters, options?: { replace?: boolean }) => navigate({ page, query: next }, options),
    setCursors: (next: string[]) => navigate({ page, query: { ...filters, pages: next.join(".") } }),
  };
}

/** Follows the page that the address names. It never gives what was read for another address. */
export function useList<Item>(
  { filters, cursors }: ListAddress,
  read: (page: PageQuery) => Promise<Page<Item> | undefined>,
  everyMs: number,
): QueryResult<Page<Item>> {
  const key = JSON.stringify([filters, cursors]);
  const list = useQuery(async () => ({ key, page: await read({ cursor: cursors.at(-1) }) }), [key], { everyMs });
  return { ...list, value: list.value?.key === key ? list.value.page : undefined };
}
