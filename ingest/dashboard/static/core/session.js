// Where the API key is kept: for this tab, or for this browser if the user asks.
const NAME = "fanpost.key";

export const savedKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export const saveKey = (key, lasting) => (lasting ? localStorage : sessionStorage).setItem(NAME, key);

export function forgetKey() {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
}

export const signOut = () => dispatchEvent(new Event("signout"));
