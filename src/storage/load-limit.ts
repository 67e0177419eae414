import { overloaded } from "../model/failure.js";

/** A load stops fetching once it holds this much. Nobody knows the size of a document before it is read. */
export const MAX_LOAD_BYTES = 80 * 1024 * 1024;

/** For the addresses that it did not reach. A later load takes them. */
export const LOAD_OVERFLOW = overloaded("The documents of one bulk read pass 80 MiB; try again");
