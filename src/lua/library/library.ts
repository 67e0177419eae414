/** Fills the global `sluice`. A part of the prelude, whose locals it uses. */
export const LIBRARY = String.raw`
local sluice = {}
`;
