// A page is a copy of the server's state. When a request shows that the copy is old, the page is drawn again.

import { refresh } from "../lib/router.js";
import { toast } from "./notices.js";

const CHANGED = "This had changed since you opened it, so nothing was done. The page now shows what happened.";

/**
 * What `request` gives, or undefined if it was refused because the record has moved on. `hasMoved` tells that from a
 * conflict of another kind, whose own message is needed. If the reply is lost, the request may still have been done.
 */
export async function unlessStale(request, hasMoved = async () => true) {
  try {
    return await request();
  } catch (error) {
    const address = location.hash;
    const look = () => location.hash === address && refresh();
    if (error.status === 0) addEventListener("planloom:online", look, { once: true });
    if (error.status !== 404 && !(error.status === 409 && (await hasMoved()))) throw error;
    await refresh();
    toast("warn", CHANGED);
  }
}
