// Makes a span of every call, as a child of the span that is active where the call is made.
import { tracingChannel } from "node:diagnostics_channel";
import { SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";

/** Gives a function that stops the tracing. */
export function traceRinglet(tracer = trace.getTracer("ringlet")) {
  const spans = new WeakMap();
  const subscriber = {
    start(call) {
      const { operation, table } = call;
      const attributes = { "db.system.name": "ringlet", "db.operation.name": operation, "db.collection.name": table };
      spans.set(call, tracer.startSpan(`${operation} ${table ?? ""}`.trim(), { kind: SpanKind.CLIENT, attributes }));
    },
    error(call) {
      const span = spans.get(call);
      span?.setAttribute("error.type", String(call.error?.code ?? call.error?.name));
      span?.setStatus({ code: SpanStatusCode.ERROR });
    },
    asyncEnd: (call) => spans.get(call)?.end(),
  };
  const channel = tracingChannel("ringlet:call");
  channel.subscribe(subscriber);
  return () => channel.unsubscribe(subscriber);
}
