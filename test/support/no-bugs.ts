import { afterAll, afterEach, expect } from "vitest";
import { takeBugs } from "./environment.js";

// Runs before every test file. A test that plants a bug takes it with `takeBugs`.
const expectNoBugs = () => expect(takeBugs(), "bugs that an actor logged and survived").toEqual([]);
afterEach(expectNoBugs);
afterAll(expectNoBugs);
