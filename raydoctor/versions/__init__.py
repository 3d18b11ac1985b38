"""What each release of Ray and its companions provides, and which releases break each other."""
