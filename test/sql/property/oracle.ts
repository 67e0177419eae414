// What a view must hold: the answer of a real MySQL to its query, over the rows that the history leaves.

import { createConnection } from "mysql2/promise";
import { launchMysql } from "../../../scripts/servers/mysql.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { COLUMNS } from "./cases.js";

export async function startOracle() {
  const server = await launchMysql();
  const mysql = await createConnection({ ...server.connection, multipleStatements: true, rowsAsArray: true });
  const types = { varchar: "varchar(100)", "timestamp(3)": "datetime(3)" };
  const columns = COLUMNS.map(({ sql, type }) => `${sql} ${types[type] ?? type}`).join(", ");
  await mysql.query(`
    set names utf8mb4 collate utf8mb4_0900_bin;
    set sql_mode = '', optimizer_switch = 'derived_merge=off,derived_condition_pushdown=off';
    create database oracle collate utf8mb4_0900_bin; use oracle;
    create table t (${columns}) engine = memory; create table ev like t;
    create table steps (back int) engine = memory; insert into steps values (0), (1), (2)`);
  let turn = Promise.resolve();
  const typeCast = (field) => field.string("utf8");
  return {
    /** By view, its rows in their canonical form. Calls take turns, since they share the tables. */
    answer(made) {
      return (turn = turn.catch(() => undefined).then(() => this.ask(made)));
    },
    async ask({ rows, views }) {
      for (const [table, all] of Object.entries(rows)) {
        const values = all.map((row) => COLUMNS.map(({ sql }) => row[sql]));
        await mysql.query(
          `delete from ${table}; ${values.length > 0 ? `insert into ${table} values ?` : "do 0"}`,
          [values],
        );
      }
      const defined = views.map(({ name, mysql: query }) => `${name} as (${query})`).join(", ");
      const answers = {};
      for (const { name, columns } of views) {
        const [found] = await mysql.query({ sql: `with ${defined} select * from ${name}`, typeCast });
        answers[name] = canonicalRows(columns, found);
      }
      return answers;
    },
    async stop() {
      await mysql.end();
      await server.stop();
    },
  };
}

/** A document's fields, with each number as its digits. */
export function fieldsOf(json) {
  const text = json.replace(/"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)/g, (token, number) =>
    number ? `"${number}"` : token,
  );
  const unwrap = (value) => (value !== null && typeof value === "object" ? Object.values(value)[0] : value);
  return Object.fromEntries(Object.entries(JSON.parse(text)).map(([name, value]) => [name, unwrap(value)]));
}

export function canonicalDocuments(columns, documents, dialect) {
  return canonicalJson(
    columns,
    documents.map((document) => documentToJson(document, dialect)),
  );
}

export function canonicalJson(columns, texts) {
  return canonicalRows(
    columns,
    texts.map(fieldsOf).map((fields) => columns.map(({ sql }) => fields[sql])),
  );
}

function canonicalRows(columns, rows) {
  return rows
    .map((row) => JSON.stringify(row.map((value, index) => canonical(columns[index].kind, value))))
    .sort();
}

function canonical(kind, value) {
  if (value === undefined) return "the column is missing";
  if (value === null || kind === "text") return value;
  if (kind === "time")
    return new Date(value.endsWith("Z") ? value : `${value.replace(" ", "T")}Z`).toISOString();
  if (kind === "double" || typeof value === "boolean") return String(Number(value) + 0);
  const [, sign, whole, fraction = "", exponent = 0] = /^(-?)(\d+)(?:\.(\d+))?(?:E([+-]\d+))?$/.exec(value);
  const units = BigInt(sign + whole + fraction) * 10n ** BigInt(40 + Number(exponent) - fraction.length);
  return units % 10n ** 40n === 0n
    ? String(units / 10n ** 40n)
    : `${units}e-40`.replace(/(0*)e-40/, (_, zeros) => `e-${40 - zeros.length}`);
}
