// Drives the server that `tests/sdk/run` has started.

import assert from 'node:assert/strict'
import { Buffer } from 'node:buffer'
import { env } from 'node:process'
import { after, before, test } from 'node:test'

import couchbase from 'couchbase'

const { LookupInSpec, MutateInSpec, PrefixScan } = couchbase
const ready = JSON.parse(env.SETTEE_READY)
const plain = `couchbase://127.0.0.1:${ready.kv}`
const admin = { username: 'Administrator', password: 'password' }
let cluster, items

before(async () => {
  cluster = await couchbase.connect(plain, admin)
  await cluster.buckets().createBucket({ name: 'node', ramQuotaMB: 100 })
  const bucket = cluster.bucket('node')
  await bucket.collections().createScope('s')
  await bucket.collections().createCollection('c', 's')
  items = bucket.scope('s').collection('c')
})

after(() => cluster.close())

test('an item is locked, replaced and removed', async () => {
  await items.insert('k', { n: 1 })
  const locked = await items.getAndLock('k', 10)
  await items.replace('k', { n: 2 }, { cas: locked.cas })
  await assert.rejects(items.replace('k', {}, { cas: locked.cas }), couchbase.CasMismatchError)
  assert.deepEqual((await items.get('k')).content, { n: 2 })
  await items.remove('k')
  await assert.rejects(items.get('k'), couchbase.DocumentNotFoundError)
})

test('bytes come back as they were stored', async () => {
  await items.upsert('bytes', Buffer.from([0, 255]))
  await items.binary().append('bytes', Buffer.from([1]))
  assert.deepEqual((await items.get('bytes')).content, Buffer.from([0, 255, 1]))
})

test('concurrent appends to an array are all kept', async () => {
  await items.upsert('list', { all: [] })
  const append = (_, n) => items.mutateIn('list', [MutateInSpec.arrayAppend('all', n)])
  await Promise.all(Array.from({ length: 200 }, append))
  assert.equal((await items.lookupIn('list', [LookupInSpec.count('all')])).content[0].value, 200)
})

test('a scan finds the keys under a prefix', async () => {
  await Promise.all(['p::1', 'p::2', 'q::1'].map((key) => items.upsert(key, {})))
  const rows = await items.scan(new PrefixScan('p::'))
  assert.deepEqual(rows.map((row) => row.id).sort(), ['p::1', 'p::2'])
})

test('concurrent transactions lose no update', async () => {
  await items.upsert('account', { n: 0 })
  const add = async (attempt) => {
    const account = await attempt.get(items, 'account')
    await attempt.replace(account, { n: account.content.n + 1 })
  }
  // This SDK fails a transaction that meets a conflict, and does not try it again.
  const runs = await Promise.allSettled(Array.from({ length: 5 }, () => cluster.transactions().run(add)))
  const committed = runs.filter((run) => run.status === 'fulfilled').length
  assert.ok(committed > 0)
  assert.deepEqual((await items.get('account')).content, { n: committed })
})

test('a query takes parameters, prepared or not', async () => {
  await items.upsert('city', { name: 'Oslo' })
  const scope = cluster.bucket('node').scope('s')
  for (const adhoc of [true, false, false]) {
    const found = await scope.query('SELECT RAW META().id FROM c WHERE name = $1', { parameters: ['Oslo'], adhoc })
    assert.deepEqual(found.rows, ['city'])
  }
  await assert.rejects(cluster.query('SELEC 1'), couchbase.ParsingFailureError)
  assert.deepEqual((await scope.analyticsQuery('SELECT VALUE name FROM c WHERE name IS VALUED')).rows, ['Oslo'])
})

test('a query in a transaction sees what the transaction has staged', async () => {
  await cluster.transactions().run(async (attempt) => {
    await attempt.insert(items, 'staged', { n: 1 })
    await attempt.query('UPDATE node.s.c SET n = n + 1 WHERE META().id = "staged"')
    await assert.rejects(items.get('staged'), couchbase.DocumentNotFoundError)
  })
  assert.deepEqual((await items.get('staged')).content, { n: 2 })
})

test("a role on one collection does not reach the bucket's others", async (t) => {
  const login = { username: 'bob', password: 'secret' }
  await cluster.users().upsertUser({ ...login, roles: ['data_writer[node:s:c]'] })
  const bob = await couchbase.connect(plain, login)
  t.after(() => bob.close())
  await bob.bucket('node').scope('s').collection('c').upsert('bob', {})
  const elsewhere = bob.bucket('node').defaultCollection().upsert('bob', {})
  await assert.rejects(elsewhere, couchbase.AuthenticationFailureError)
})

test('TLS works with the generated certificate', async (t) => {
  const security = { trustStorePath: ready.tls.certificate }
  const secure = await couchbase.connect(ready.connection_string, { ...admin, security })
  t.after(() => secure.close())
  await secure.bucket('node').scope('s').collection('c').upsert('tls', { n: 1 })
  assert.deepEqual((await items.get('tls')).content, { n: 1 })
})
