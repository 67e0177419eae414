export { runSluice, SluiceProcess, startSluice } from "../../scripts/servers/sluice.js";
