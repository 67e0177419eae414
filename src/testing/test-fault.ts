/** Why a case cannot go on: it is wrongly written, or what it started never comes to rest. It fails that case alone. */
export class TestFault extends Error {}
