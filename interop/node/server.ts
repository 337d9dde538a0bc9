/** The server under test, which `cargo xtask interop` has started. */
export const address: { host: string; port: number } = {
  host: "127.0.0.1",
  port: Number(process.env.EBB_PORT ?? Number.NaN),
};
