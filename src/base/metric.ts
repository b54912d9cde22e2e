export interface Sample {
  /** For the parts of a histogram. */
  readonly metricName?: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

/** One reading, in the shape of prom-client's JSON, so that nothing but a scrape has to load that library. */
export interface Metric {
  readonly name: string;
  readonly help: string;
  readonly type: "gauge" | "counter" | "histogram";
  readonly values: readonly Sample[];
}

export function gauge(name: string, help: string, reading: number | boolean | readonly Sample[]): Metric {
  const values = typeof reading === "object" ? reading : [{ labels: {}, value: Number(reading) }];
  return { name: `ringlet_${name}`, help, type: "gauge", values };
}

export function counter(name: string, help: string, values: readonly Sample[]): Metric {
  return { ...gauge(name, help, values), type: "counter" };
}
