// Prints the tracks and arrows that Chrome DevTools' trace engine finds in a trace.
// Arguments: the folder where npm installed @paulirish/trace_engine, and the trace.
import { readFileSync } from 'node:fs';

const [folder, trace] = process.argv.slice(2);
const engine = await import(`${folder}/node_modules/@paulirish/trace_engine/models/trace/trace.js`);
const model = engine.TraceModel.Model.createWithAllHandlers();
await model.parse(JSON.parse(readFileSync(trace)).traceEvents);
const { Meta, Renderer, Flows } = model.parsedTrace(0).data;

const names = events => events.map(event => event.name);
const tracks = [...Renderer.processes].flatMap(([pid, { threads }]) =>
  [...threads.values()].map(({ name, entries }) => [`${Meta.processNames.get(pid).args.name} ${name}`, names(entries)]));
console.log(JSON.stringify({ tracks: Object.fromEntries(tracks), arrows: Flows.flows.map(names).sort() }));
