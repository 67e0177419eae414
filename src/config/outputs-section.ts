import { z } from "zod";
import { topicName } from "./connections.js";
import { topicKeys } from "./feeds-section.js";
import { section, streamName } from "./values.js";

const output = section({ topic: topicName, ...topicKeys });

export const outputsSection = z.record(streamName, output);

export type OutputConfig = z.output<typeof output>;
