// Lists that last as long as the tab.

// Another workspace may be served at the same address later.
export const storageKey = (name) => `${document.body.dataset.workspace} ${name}`;

export const recall = (name) => JSON.parse(sessionStorage.getItem(storageKey(name)) ?? "[]");

// When the storage is full, the oldest items go.
export function remember(name, items) {
  try {
    sessionStorage.setItem(storageKey(name), JSON.stringify(items));
  } catch (error) {
    if (!items.length) throw error;
    remember(name, items.slice(1));
  }
}
