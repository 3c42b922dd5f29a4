// A server and a client from node-opcua. Each line of input is a command in JSON, and is answered.
const readline = require("node:readline");
const ua = require("node-opcua");

const certificates = () =>
  new ua.OPCUACertificateManager({ rootFolder: "pki", automaticallyAcceptUnknownCertificate: true });
const nodes = {};
let server;

const commands = {
  async serve({ port, names, password }) {
    server = new ua.OPCUAServer({
      port, host: "127.0.0.1", hostname: "127.0.0.1", allowAnonymous: !password,
      serverCertificateManager: certificates(), userCertificateManager: certificates(),
      userManager: { isValidUser: (name, given) => given === password },
    });
    await server.initialize();
    const space = server.engine.addressSpace;
    for (const name of names) {
      nodes[name] = space.getOwnNamespace().addVariable({
        organizedBy: space.rootFolder.objects, browseName: name, nodeId: `s=${name}`,
        dataType: "Double", minimumSamplingInterval: 0,
      });
    }
    await server.start();
    return server.certificateFile;
  },
  async set({ time, values }) {
    for (const [name, value] of Object.entries(values)) {
      const status = value === null ? ua.StatusCodes.BadSensorFailure : ua.StatusCodes.Good;
      nodes[name].setValueFromSource({ dataType: "Double", value: value ?? 0 }, status, new Date(time * 1000));
    }
  },
  stop: () => server.shutdown(0),
  async read({ port, ids, password, write }) {
    const secure = { securityMode: "SignAndEncrypt", securityPolicy: "Basic256Sha256" };
    const client = ua.OPCUAClient.create({
      endpointMustExist: false, connectionStrategy: { maxRetry: 0 },
      clientCertificateManager: certificates(), ...(password && secure),
    });
    try {
      await client.connect(`opc.tcp://127.0.0.1:${port}`);
      const session = await client.createSession(
        password ? { type: ua.UserTokenType.UserName, userName: "plc", password } : undefined);
      const items = ids.map((nodeId) => ({ nodeId, attributeId: ua.AttributeIds.Value }));
      if (write) return (await session.write({ ...items[0], value: { value: { dataType: "Double", value: 1 } } })).name;
      return (await session.read(items)).map(({ value, statusCode }) => [value.value, statusCode.name]);
    } finally {
      await client.disconnect();
    }
  },
};

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { command, ...given } = JSON.parse(line);
    const answer = await commands[command](given).catch((error) => `Error: ${error.message}`);
    console.log(`\nanswer ${JSON.stringify(answer ?? null)}`);
  }
  process.exit();
})();
