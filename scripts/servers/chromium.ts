import { type Browser, chromium } from "playwright-core";
import { requireTool } from "./install.js";

/** The machine's own Chromium. Playwright downloads none. */
export function launchChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: requireTool("chromium") });
}
